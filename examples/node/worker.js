// A pull worker for the queue "mail". Replace perform() with your own work.
import { hostname } from 'node:os';
import { setTimeout as sleep } from 'node:timers/promises';
import pg from 'pg';

/** @typedef {{payload: string, effect_key: string, lease: string}} Job */

const QUEUE = 'mail';
const WORKER = `${hostname()}:${process.pid}`;
const LEASE_SECONDS = Number(process.env.LEASE_SECONDS ?? 30);
const LEASE = `${LEASE_SECONDS} seconds`;
const MAIL_URL = new URL(process.env.MAIL_URL ?? 'MAIL_URL is not set');

/** A failure whose class tells dlq whether to retry, and whether the effect may have happened. */
class Failure extends Error {
  /** @param {string} errorClass @param {string} message */
  constructor(errorClass, message) {
    super(message);
    this.errorClass = errorClass;
  }
}

/** Does the step, and returns its result. @param {Job} job @returns {Promise<unknown>} */
async function perform(job) {
  const { ok, status, body } = await fetch(MAIL_URL, {
    method: 'POST',
    headers: { 'Content-Type': 'application/json', 'Idempotency-Key': job.effect_key },
    body: job.payload,
    redirect: 'manual',
    signal: AbortSignal.timeout(300_000),
  }).catch((error) => {
    throw new Failure('transport', String(error.cause ?? error));
  });
  body?.cancel().catch(() => {});
  if (ok) return { status };
  if (status === 429) throw new Failure('quota', 'HTTP 429');
  throw new Failure(status >= 400 && status < 500 ? 'format' : 'downstream', `HTTP ${status}`);
}

const pool = new pg.Pool({ max: 1, connectionTimeoutMillis: 10_000 });
pool.on('error', (error) => console.error(error.message));

/**
 * Runs one statement in its own transaction. Gives no rows if the server was away, or the lease lost.
 * @param {string} sql @param {unknown[]} values @param {number} tries @returns {Promise<Job[]>}
 */
async function query(sql, values, tries = 1) {
  while (tries-- > 0) {
    try {
      return (await pool.query(sql, values)).rows;
    } catch (error) {
      const code = error instanceof pg.DatabaseError ? (error.code ?? '') : '08000';
      // Waiting mends only a lost connection, a conflict, a lack of resources or a shutdown.
      if (!/^(08|40|53|57|DQ410)/.test(code)) throw error;
      console.error(String(error));
      if (code === 'DQ410') break;
      await sleep(1000);
    }
  }
  return [];
}

/** Performs a job, and keeps its lease alive meanwhile. @param {Job} job */
async function run(job) {
  const extend = () => query('SELECT dlq_extend($1, $2)', [job.lease, LEASE]);
  const heartbeat = setInterval(extend, (LEASE_SECONDS * 1000) / 3);
  /** @type {[string, unknown[]]} */
  let report;
  try {
    report = ['SELECT dlq_complete($1, $2)', [job.lease, JSON.stringify(await perform(job))]];
  } catch (error) {
    const errorClass = error instanceof Failure ? error.errorClass : 'bug';
    report = ['SELECT dlq_fail($1, $2, $3)', [job.lease, errorClass, String(error)]];
  }
  clearInterval(heartbeat);
  // Only the report is repeated, never the work. If it is lost, dlq takes the effect as unknown.
  await query(...report, 60);
}

let stopping = false;
for (const signal of ['SIGINT', 'SIGTERM']) {
  process.on(signal, () => {
    stopping = true;
  });
}

// The payload comes as text, because JSON.parse rounds long numbers.
const CLAIM = `SELECT payload::text, effect_key, lease
  FROM dlq_claim($1, lease => $2, worker => $3, wait => '2s')`;
while (!stopping) {
  for (const job of await query(CLAIM, [QUEUE, LEASE, WORKER])) {
    await (stopping ? query('SELECT dlq_unclaim($1)', [job.lease]) : run(job));
  }
}
await pool.end();
