-- Applied to whatever the scripts before have made, so that nothing can be forgotten.
-- In an upgrade it passes over what was there, whose grants an administrator may have changed.
DO $$
DECLARE
    item record;
BEGIN
    FOR item IN
        SELECT c.oid::regclass AS name, c.relkind, c.relacl
        FROM pg_catalog.pg_class c
        JOIN pg_catalog.pg_depend d ON d.classid = 'pg_catalog.pg_class'::regclass AND d.objid = c.oid
        JOIN pg_catalog.pg_extension e ON e.oid = d.refobjid AND e.extname = 'dlq'
        WHERE d.deptype = 'e' AND c.relkind IN ('r', 'S', 'v')
          AND (d.classid, d.objid) NOT IN (SELECT classoid, objoid FROM pg_catalog.pg_init_privs)
        ORDER BY c.oid
    LOOP
        -- ALTER DEFAULT PRIVILEGES must not open the tables to anyone, nor the views for writing.
        EXECUTE (
            SELECT format('REVOKE ALL ON %s FROM PUBLIC%s', item.name,
                          string_agg(DISTINCT ', ' || a.grantee::regrole, ''))
            FROM pg_catalog.aclexplode(item.relacl) a WHERE a.grantee NOT IN (0, a.grantor));
        CONTINUE WHEN item.name = 'dlq.installation'::regclass;
        IF item.relkind = 'v' THEN
            -- Each view shows only the rows that the caller has the power to read.
            EXECUTE format('GRANT SELECT ON %s TO PUBLIC', item.name);
            CONTINUE;
        END IF;
        -- A dropped role would be dumped as a number, which may be another role's elsewhere.
        PERFORM pg_catalog.pg_extension_config_dump(item.name,
            CASE item.name WHEN 'dlq.power'::regclass
                THEN 'WHERE role = 0 OR role IN (SELECT oid FROM pg_catalog.pg_roles)' ELSE '' END);
    END LOOP;

    -- Nor may it take away what dlq_grant gives. These functions check the caller's powers.
    FOR item IN
        SELECT p.oid::regprocedure AS name
        FROM pg_catalog.pg_proc p
        JOIN pg_catalog.pg_depend d ON d.classid = p.tableoid AND d.objid = p.oid
        JOIN pg_catalog.pg_extension e ON e.oid = d.refobjid AND e.extname = 'dlq'
        WHERE d.deptype = 'e' AND (starts_with(p.proname, 'dlq_') OR EXISTS (
            SELECT FROM pg_catalog.pg_depend used
            WHERE used.classid = 'pg_catalog.pg_rewrite'::regclass
              AND used.refclassid = p.tableoid AND used.refobjid = p.oid))
          AND (d.classid, d.objid) NOT IN (SELECT classoid, objoid FROM pg_catalog.pg_init_privs)
    LOOP
        EXECUTE format('GRANT EXECUTE ON FUNCTION %s TO PUBLIC', item.name);
    END LOOP;
END $$;
