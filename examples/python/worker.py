"""A pull worker for the queue "mail". Replace perform() with your own work."""

import logging
import os
import signal
import socket
import threading
import time
from concurrent.futures import ThreadPoolExecutor, wait
from http.client import HTTPConnection, HTTPException, HTTPSConnection
from typing import Any
from urllib.parse import urlsplit

import psycopg
from psycopg.rows import dict_row
from psycopg.types.json import Jsonb

Job = dict[str, Any]

QUEUE = "mail"
WORKER = f"{socket.gethostname()}:{os.getpid()}"
LEASE_SECONDS = float(os.environ.get("LEASE_SECONDS", 30))
LEASE = f"{LEASE_SECONDS} seconds"
MAIL_URL = urlsplit(os.environ["MAIL_URL"])


class Failure(Exception):
    """Its class tells dlq whether to retry, and whether the effect may have happened."""

    def __init__(self, error_class: str, message: str) -> None:
        super().__init__(message)
        self.error_class = error_class


def perform(job: Job) -> object:
    """Does the step, and returns its result."""
    connect = HTTPSConnection if MAIL_URL.scheme == "https" else HTTPConnection
    service = connect(MAIL_URL.netloc, timeout=300)
    headers = {"Content-Type": "application/json", "Idempotency-Key": job["effect_key"]}
    try:
        service.request("POST", MAIL_URL.path, job["payload"].encode(), headers)
        status = service.getresponse().status
    except (OSError, HTTPException) as error:
        raise Failure("transport", str(error)) from error
    finally:
        service.close()
    if 200 <= status < 300:
        return {"status": status}
    if status == 429:
        raise Failure("quota", "HTTP 429")
    raise Failure("format" if 400 <= status < 500 else "downstream", f"HTTP {status}")


class Database:
    def __init__(self) -> None:
        self.connection: psycopg.Connection[Job] | None = None

    def connect(self) -> psycopg.Connection[Job]:
        if self.connection is None or self.connection.closed:
            # A claim must commit at once, and a pooler may not keep prepared statements.
            self.connection = psycopg.connect(
                autocommit=True, prepare_threshold=None, row_factory=dict_row, connect_timeout=10
            )
        return self.connection

    def query(self, sql: str, *values: object, tries: int = 1) -> list[Job]:
        """Runs one statement. Gives no rows if the server was away, or the lease lost."""
        for _ in range(tries):
            try:
                return self.connect().execute(sql, values).fetchall()
            except psycopg.OperationalError as error:
                logging.warning("%s", error)
                time.sleep(1)
            except psycopg.Error as error:
                if error.sqlstate != "DQ410":
                    raise
                logging.warning("%s", error)
                break
        return []


def run(database: Database, job: Job) -> None:
    """Performs a job, and keeps its lease alive meanwhile."""
    lease = job["lease"]
    with ThreadPoolExecutor(max_workers=1) as thread:
        work = thread.submit(perform, job)
        while wait([work], timeout=LEASE_SECONDS / 3).not_done:
            database.query("SELECT dlq_extend(%s, %s)", lease, LEASE)

    # Only the report is repeated, never the work. If it is lost, dlq takes the effect as unknown.
    error = work.exception()
    if error is None:
        database.query("SELECT dlq_complete(%s, %s)", lease, Jsonb(work.result()), tries=60)
    else:
        error_class = error.error_class if isinstance(error, Failure) else "bug"
        database.query("SELECT dlq_fail(%s, %s, %s)", lease, error_class, repr(error), tries=60)


def main() -> None:
    stopping = threading.Event()
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, lambda *_: stopping.set())

    database = Database()
    # The payload comes as text, because json.loads rounds long decimals.
    claim = """SELECT payload::text, effect_key, lease
        FROM dlq_claim(%s, lease => %s, worker => %s, wait => '2s')"""
    while not stopping.is_set():
        for job in database.query(claim, QUEUE, LEASE, WORKER):
            if stopping.is_set():
                database.query("SELECT dlq_unclaim(%s)", job["lease"])
            else:
                run(database, job)


if __name__ == "__main__":
    main()
