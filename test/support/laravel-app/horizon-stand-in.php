<?php
// Stands in for Horizon, which Debian does not package. It keeps the same keys, obeys the same commands and starts the
// same processes, around real Laravel workers. It does not balance or trim, and has no dashboard.

namespace Laravel\Horizon\Jobs {
    /** hivetop queues it only for an id that no job has. */
    class RetryFailedJob
    {
        public $id;

        public function handle(): void
        {
        }
    }
}

namespace StandIn {
    use Illuminate\Queue\Queue as BaseQueue;
    use Illuminate\Support\Facades\Artisan;
    use Illuminate\Support\Facades\Queue;
    use Illuminate\Support\Str;

    function redis(): \Redis
    {
        static $redis;
        if (! $redis?->isConnected()) {
            $redis = new \Redis;
            $redis->connect('127.0.0.1', config('database.redis.default.port'));
            $redis->setOption(\Redis::OPT_PREFIX, config('horizon.prefix'));
        }

        return $redis;
    }

    function note(string $id, array $fields, array $joins = [], array $leaves = [], ?int $lifetimeSec = null): void
    {
        $batch = redis()->pipeline();
        array_map(fn ($set) => $batch->zAdd($set, -microtime(true), $id), $joins);
        array_map(fn ($set) => $batch->zRem($set, $id), $leaves);
        $batch->hMSet($id, $fields);
        $lifetimeSec && $batch->expire($id, $lifetimeSec);
        $batch->exec();
    }

    function noteOutcomeOfRetry($job, string $status): void
    {
        $original = $job->payload()['retry_of'] ?? null;
        if ($original && $retries = redis()->hGet($original, 'retried_by')) {
            $update = fn ($retry) => $retry['id'] === $job->uuid() ? ['status' => $status] + $retry : $retry;
            redis()->hSet($original, 'retried_by', json_encode(array_map($update, json_decode($retries, true))));
        }
    }

    BaseQueue::createPayloadUsing(function ($connection, $queue, $payload) {
        $id = $payload['uuid'];
        $fields = ['id' => $id, 'connection' => $connection, 'queue' => Str::after($queue, 'queues:'), 'name' => $payload['displayName']];
        note($id, $fields + ['status' => 'pending'], ['recent_jobs', 'pending_jobs'], [], 3600);

        return ['pushedAt' => (string) microtime(true), 'tags' => []];
    });

    Queue::before(function ($event) {
        $GLOBALS['takenAt'] = microtime(true);
        note($event->job->uuid(), ['status' => 'reserved', 'payload' => $event->job->getReservedJob(), 'reserved_at' => microtime(true)]);
    });

    Queue::after(function ($event) {
        $job = $event->job;
        note($job->uuid(), ['status' => 'completed'], ['completed_jobs'], ['pending_jobs'], 3600);
        noteOutcomeOfRetry($job, 'completed');
        $count = "local jobs = redis.call('HINCRBY', KEYS[1], 'throughput', 1)
            local mean = redis.call('HGET', KEYS[1], 'runtime') or 0
            redis.call('HSET', KEYS[1], 'runtime', mean + (ARGV[1] - mean) / jobs)
            redis.call('SADD', KEYS[2], KEYS[1])";
        foreach (['queue' => $job->getQueue(), 'job' => $job->resolveName()] as $kind => $name) {
            redis()->eval($count, ["$kind:$name", "measured_{$kind}s", 1000 * (microtime(true) - $GLOBALS['takenAt'])], 2);
        }
    });

    Queue::failing(function ($event) {
        $job = $event->job;
        $fields = ['id' => $job->uuid(), 'connection' => $event->connectionName, 'queue' => $job->getQueue(), 'name' => $job->resolveName()];
        $fields += ['status' => 'failed', 'exception' => (string) $event->exception, 'failed_at' => microtime(true)];
        note($job->uuid(), $fields, ['failed_jobs', 'recent_failed_jobs'], ['pending_jobs'], 7 * 86400);
        noteOutcomeOfRetry($job, 'failed');
    });

    /** A master or a supervisor: it keeps children up, beats once a second, and takes commands and signals. */
    abstract class Keeper
    {
        protected array $children = [];
        protected bool $isPaused = false;
        private array $orders = [];

        public function __construct(protected string $kind, protected string $name, private int $lifetimeSec)
        {
        }

        abstract protected function keepChildrenUp(): void;

        abstract protected function fields(): array;

        /** The longest wait for its children to leave. */
        abstract protected function patienceSec(): float;

        public function run(): void
        {
            pcntl_async_signals(true);
            foreach ([SIGTERM => 'Terminate', SIGINT => 'Terminate', SIGUSR2 => 'Pause', SIGCONT => 'ContinueWorking'] as $signal => $order) {
                pcntl_signal($signal, fn () => $this->orders[] = [$order, 0]);
            }
            for (; ; sleep(1)) {
                try {
                    $this->obey();
                    $this->isPaused || $this->keepChildrenUp();
                    $key = "$this->kind:$this->name";
                    $status = $this->isPaused ? 'paused' : 'running';
                    redis()->pipeline()->hMSet($key, ['name' => $this->name, 'pid' => getmypid(), 'status' => $status] + $this->fields())
                        ->zAdd("{$this->kind}s", time(), $this->name)->expire($key, $this->lifetimeSec)->exec();
                } catch (\RedisException) {
                    // The server is away.
                }
            }
        }

        protected function spawn(string ...$words)
        {
            return proc_open([PHP_BINARY, 'artisan', ...$words], [1 => STDOUT, 2 => STDERR], $pipes, base_path());
        }

        protected function running(): array
        {
            return array_filter($this->children, fn ($child) => proc_get_status($child)['running']);
        }

        protected function leave(int $status): void
        {
            $this->signalChildren(SIGTERM);
            redis()->del("$this->kind:$this->name");
            redis()->zRem("{$this->kind}s", $this->name);
            for ($end = microtime(true) + $this->patienceSec(); $this->running() && microtime(true) < $end; ) {
                usleep(200000);
            }
            $this->signalChildren(SIGKILL);
            exit($status);
        }

        private function obey(): void
        {
            while ($json = redis()->lPop('commands:'.($this->kind === 'master' ? 'master:' : '').$this->name)) {
                $command = json_decode($json, true);
                $this->orders[] = [Str::after($command['command'], 'Laravel\\Horizon\\SupervisorCommands\\'), $command['options']['status'] ?? 0];
            }
            while ([$order, $status] = array_shift($this->orders)) {
                $order === 'Terminate' && $this->leave($status);
                $this->isPaused = ['Pause' => true, 'ContinueWorking' => false][$order];
                $this->signalChildren($this->isPaused ? SIGUSR2 : SIGCONT);
            }
        }

        private function signalChildren(int $signal): void
        {
            array_map(fn ($child) => proc_terminate($child, $signal), $this->running());
        }
    }

    class Master extends Keeper
    {
        /** Those that have exited with 0, and so are not started again. */
        private array $ended = [];

        protected function keepChildrenUp(): void
        {
            foreach (config('horizon.environments.production') as $supervisor => $options) {
                $name = "$this->name:$supervisor";
                if (isset($this->children[$name])) {
                    $status = proc_get_status($this->children[$name]);
                    if (! $status['running']) {
                        unset($this->children[$name]);
                        $this->ended[$name] = $status['exitcode'] === 0;
                    }
                } elseif (empty($this->ended[$name])) {
                    $this->children[$name] = $this->spawn('horizon:supervisor', $name, json_encode($options));
                }
            }
        }

        protected function fields(): array
        {
            return ['environment' => 'production', 'supervisors' => json_encode(array_keys($this->children))];
        }

        protected function patienceSec(): float
        {
            return max(array_column(config('horizon.environments.production'), 'timeout'));
        }
    }

    class Supervisor extends Keeper
    {
        private array $pools;

        public function __construct(string $name, private array $options)
        {
            parent::__construct('supervisor', $name, 30);
            $lists = $options['balance'] ? $options['queue'] : [implode(',', $options['queue'])];
            $this->pools = array_fill_keys($lists, intdiv($options['maxProcesses'], count($lists)));
        }

        protected function keepChildrenUp(): void
        {
            posix_getppid() > 1 || $this->leave(0);
            ['connection' => $connection, 'sleep' => $sleep, 'tries' => $tries, 'timeout' => $timeout] = $this->options;
            $this->children = $this->running();
            foreach ($this->pools as $queues => $count) {
                foreach (range(1, $count) as $slot) {
                    $this->children["$queues $slot"] ??= $this->spawn('horizon:work', $connection, "--queue=$queues", "--sleep=$sleep", "--tries=$tries", "--timeout=$timeout", '--backoff='.($this->options['backoff'] ?? 0));
                }
            }
        }

        protected function fields(): array
        {
            $processes = collect($this->pools)->mapWithKeys(fn ($count, $queues) => ["{$this->options['connection']}:$queues" => $count]);
            $options = ['queue' => implode(',', $this->options['queue']), 'maxTries' => $this->options['tries']] + $this->options;

            return ['master' => Str::beforeLast($this->name, ':'), 'processes' => json_encode($processes), 'options' => json_encode(array_map('strval', $options))];
        }

        protected function patienceSec(): float
        {
            return INF;
        }
    }

    Artisan::command('horizon', function () {
        (new Master('master', (getenv('HORIZON_HOST') ?: Str::slug(gethostname())).'-'.Str::random(4), 15))->run();
    });

    Artisan::command('horizon:supervisor {name} {options}', function () {
        (new Supervisor($this->argument('name'), json_decode($this->argument('options'), true)))->run();
    });

    Artisan::command('horizon:work {connection} {--queue=} {--sleep=} {--tries=} {--timeout=} {--backoff=}', function () {
        $options = collect($this->options())->only('queue', 'sleep', 'tries', 'timeout', 'backoff')->mapWithKeys(fn ($value, $name) => ["--$name" => $value]);

        return $this->call('queue:work', ['connection' => $this->argument('connection')] + $options->all());
    });

    Artisan::command('horizon:snapshot', function () {
        foreach ([...redis()->sMembers('measured_jobs'), ...redis()->sMembers('measured_queues')] as $member) {
            $key = Str::after($member, config('horizon.prefix'));
            [$counts] = redis()->multi()->hMGet($key, ['throughput', 'runtime'])->del($key)->exec();
            redis()->zAdd("snapshot:$key", time(), json_encode($counts + ['time' => time()]));
        }
        redis()->set('last_snapshot_at', time());
    });
}
