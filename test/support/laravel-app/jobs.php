<?php

namespace App\Jobs;

use Illuminate\Bus\Queueable;
use Illuminate\Contracts\Queue\ShouldQueue;

/** Takes `ms` and records when it starts and ends. */
class SendMail implements ShouldQueue
{
    use Queueable;

    public function __construct(public string $id, public int $ms, public string $secret)
    {
    }

    public function handle(): void
    {
        $this->record('start');
        // A signal cuts a sleep short, so the clock decides when the work is done.
        $end = microtime(true) + $this->ms / 1000;
        while (microtime(true) < $end) {
            usleep(5000);
        }
        $this->finish();
    }

    protected function finish(): void
    {
        if (defined('MAIL_IS_BROKEN')) {
            $this->record('failed');
            throw new \LogicException('no mailer');
        }
        $this->record('done');
    }

    protected function record(string $event): void
    {
        $line = json_encode(['id' => $this->id, 'event' => $event, 'pid' => getmypid(), 'at' => 1000 * microtime(true)]);
        file_put_contents(base_path('runs.jsonl'), "$line\n", FILE_APPEND | LOCK_EX);
    }
}

/** Fails every attempt. */
class ChargeCard extends SendMail
{
    protected function finish(): void
    {
        $this->record('failed');
        throw new \RuntimeException('card declined');
    }
}
