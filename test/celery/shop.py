"""A Celery application for the tests. Each task notes its start and its end in the Redis database that LEDGER names."""
import json
import os
import sys
import time

from celery import Celery, chord
from redis import Redis

app = Celery('shop', broker=os.environ['BROKER'])
app.conf.update(json.loads(os.environ.get('SETTINGS', '{}')))
ledger = Redis.from_url(os.environ['LEDGER'])


@app.task(name='shop.work')
def work(number, seconds=0, **_):
    ledger.rpush('start', number)
    time.sleep(seconds)
    ledger.rpush('end', number)


@app.task(name='shop.fail')
def fail(number, seconds=0):
    time.sleep(seconds)
    raise ValueError(f'card {number} declined')


@app.task(name='shop.flaky', autoretry_for=(TimeoutError,), max_retries=1, default_retry_delay=0)
def flaky():
    raise TimeoutError('the bank is slow')


def produce():
    """Sends one task, or one chord of them, for each line of JSON on standard input, and then prints its id."""
    for line in sys.stdin:
        options = json.loads(line)
        parts = options.pop('chord', 0)
        task = app.signature(options.pop('task'), **options)
        print(chord([task.clone() for _ in range(parts)])(task) if parts else task.delay(), flush=True)


if __name__ == '__main__':
    produce()
