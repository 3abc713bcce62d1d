<?php
// Adds Horizon to the application: the checkout that the config names, or else the stand-in.

if (! $home = config('horizon.home')) {
    return require __DIR__.'/horizon-stand-in.php';
}

spl_autoload_register(function ($class) use ($home) {
    $file = "$home/src/".strtr(substr($class, strlen('Laravel\\Horizon\\')), '\\', '/').'.php';
    if (str_starts_with($class, 'Laravel\\Horizon\\') && is_file($file)) {
        require $file;
    }
});
$app->register(Laravel\Horizon\HorizonServiceProvider::class);
if ($host = getenv('HORIZON_HOST')) {
    Laravel\Horizon\MasterSupervisor::determineNameUsing(fn () => $host);
}
