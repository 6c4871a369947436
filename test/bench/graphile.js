// graphile-worker's side of the benchmarks: node graphile.js migrate|latency|http ARGUMENT...
import { EventEmitter, once } from 'node:events';
import { Agent, request } from 'node:http';
import { Logger, run, runMigrations } from 'graphile-worker';

const logger = new Logger(() => (level, message) => {
  if (level === 'error') console.error(message);
});

const nowMs = () => performance.timeOrigin + performance.now();

// Runs the task for a number of jobs, and returns once their completion is stored.
async function work(jobs, task, worker, events = new EventEmitter()) {
  let left = Number(jobs);
  const finished = Promise.withResolvers();
  events.on('job:success', () => --left === 0 && finished.resolve());
  events.on('job:error', ({ error }) => finished.reject(error));
  const runner = await run({ logger, events, taskList: { job: task }, preset: { worker } });
  await finished.promise;
  await runner.stop();
}

// Prints each job's delay in milliseconds. Batching is off, which is quickest for a lone job.
async function latency(jobs) {
  const delays = [];
  const events = new EventEmitter();
  once(events, 'pool:listen:success').then(() => console.log('listening'));
  const task = ({ sent }) => void delays.push(nowMs() - sent * 1000);
  await work(jobs, task, { concurrentJobs: 1 }, events);
  console.log(delays.join(' '));
}

// Prints the seconds from the first POST on. node:http is lighter than fetch().
async function http(jobs, inFlight, url) {
  const agent = new Agent({ keepAlive: true });
  let start;
  const post = (payload, { job }) =>
    new Promise((resolve, reject) => {
      start ??= nowMs();
      const headers = { 'content-type': 'application/json', 'idempotency-key': job.id };
      request(url, { method: 'POST', agent, headers }, (reply) =>
        reply.resume().on('end', reply.statusCode === 200 ? resolve : reject),
      )
        .on('error', reject)
        .end(JSON.stringify(payload));
    });
  await work(jobs, post, {
    concurrentJobs: Number(inFlight),
    localQueue: { size: 500 },
    completeJobBatchDelay: 0,
    failJobBatchDelay: 0,
  });
  console.log((nowMs() - start) / 1000);
  agent.destroy();
}

const [command, ...rest] = process.argv.slice(2);
await { migrate: () => runMigrations({ logger }), latency, http }[command](...rest);
