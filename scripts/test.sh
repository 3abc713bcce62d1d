#!/usr/bin/env bash
# Sets up a fresh Debian or Ubuntu machine, then runs the linter, the type checker and the tests.
set -euo pipefail
cd "$(dirname "$0")/.."

packages=(
  mosquitto redis-server beanstalkd supervisor nats-server ruby-sidekiq
  php-cli php-laravel-framework php-pda-pheanstalk php-redis
  ruby-bundler tini dumb-init logrotate php-monolog python3-structlog python3-loguru python3-pythonjsonlogger
  celery python3-celery python3-redis prometheus
  openssh-client openssh-server qemu-system-x86 fakeroot e2fsprogs
  perl openssl procps git zsh fish
)
missing=()
for package in "${packages[@]}"; do
  dpkg-query -W -f '${Status}' "$package" 2>/dev/null | grep -q 'ok installed' || missing+=("$package")
done
if ((${#missing[@]})); then
  as_root=()
  ((EUID == 0)) || as_root=(sudo)
  "${as_root[@]}" apt-get update -qq
  "${as_root[@]}" env DEBIAN_FRONTEND=noninteractive apt-get install -y -qq "${missing[@]}"
fi

npm ci
# Fixtures that need old or clashing packages keep their own lockfile.
while IFS= read -r lockfile; do
  npm ci --prefix "$(dirname "$lockfile")"
done < <(find test -name package-lock.json -not -path '*/node_modules/*')

PATH="$PATH:/usr/sbin" npm test
