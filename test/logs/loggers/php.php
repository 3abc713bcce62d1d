<?php

function failTwice()
{
    throw new RuntimeException('declined', 0, new LogicException('no card'));
}

if ($argv[1] === 'uncaught') {
    failTwice();
}

require 'Monolog/autoload.php';
$handler = new Monolog\Handler\StreamHandler('php://stdout');
$handler->setFormatter(match ($argv[1]) {
    'monolog' => new Monolog\Formatter\LineFormatter(),
    'monolog-json' => new Monolog\Formatter\JsonFormatter(),
    // As Laravel sets it up.
    'laravel' => new Monolog\Formatter\LineFormatter(null, 'Y-m-d H:i:s', true, true, true),
});
$log = new Monolog\Logger('production', [$handler]);
$log->info('charged', ['jobId' => 568]);
$log->warning('slow');
try {
    failTwice();
} catch (Exception $error) {
    $log->error('declined', ['exception' => $error]);
}
