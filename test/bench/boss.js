// pg-boss's side of the benchmarks: node boss.js fill|fail|redrive. Prints the seconds taken.
// fetch() in a loop is its quickest consumer, as it never waits for a polling interval.
import pg from 'pg';
import { PgBoss } from 'pg-boss';

const BATCH = 5000;
const pool = new pg.Pool();
const boss = new PgBoss({ supervise: false, schedule: false });

async function fill() {
  await boss.createQueue('dead', { partition: true });
  await boss.createQueue('q', { partition: true, retryLimit: 0, deadLetter: 'dead' });
  const { rows } = await pool.query('SELECT payload AS data FROM input');
  while (rows.length) await boss.insert('q', rows.splice(0, BATCH));
}

async function eachBatch(settle) {
  for (;;) {
    const jobs = await boss.fetch('q', { batchSize: BATCH });
    if (!jobs.length) return;
    const ids = jobs.map((job) => job.id);
    await settle(ids, jobs);
  }
}

const fail = () => eachBatch((ids) => boss.fail('q', ids, { message: 'unknown tax code' }));

async function redrive() {
  while (await boss.redrive('dead', { limit: BATCH })) {
    await eachBatch(async (ids, jobs) => {
      await pool.query('INSERT INTO sink SELECT unnest($1::bigint[])', [jobs.map((j) => j.data.n)]);
      await boss.complete('q', ids);
    });
  }
}

await boss.start();
const start = performance.now();
await { fill, fail, redrive }[process.argv[2]]();
console.log((performance.now() - start) / 1000);
await Promise.all([boss.stop(), pool.end()]);
