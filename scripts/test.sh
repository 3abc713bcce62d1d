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

# Debian 12 has no Kubernetes, and only the old Compose.
not_run=()
left_out=()
if [[ ! -x .tools/bin/kubelet ]] && command -v micromamba >/dev/null; then
  micromamba create -y -q -p "$PWD/.tools" -c conda-forge --override-channels \
    etcd kubernetes-{server,node,client}=1.34.3 docker-cli docker-compose k9s
fi
if [[ ! -x .tools/bin/kubelet ]]; then
  not_run+=("Docker and Kubernetes: their tools come from conda-forge, and micromamba is not installed")
  left_out=(--exclude '**/*docker*' --exclude '**/docker/**' --exclude '**/*kubernetes*' --exclude '**/kubernetes/**')
fi
[[ ${BEEKEEPER_HOME:-} ]] || not_run+=("the real Beekeeper (stand-ins ran): set BEEKEEPER_HOME to a checkout")
[[ ${HORIZON_HOME:-} ]] || not_run+=("the real Horizon (a stand-in ran): set HORIZON_HOME to a checkout")
[[ ${HEMERA_PLUGINS:-} ]] || not_run+=("Hemera's real plugins (stand-ins ran): set HEMERA_PLUGINS")

# Real workers on a busy machine can miss a time limit, so a failed test is run once more, and named if it then passes.
second_try=(--retry 1 --reporter default --reporter ./test/support/second-tries.ts)
status=0
export PATH="$PATH:/usr/sbin"
npm run lint
npm run typecheck
# One after the other, so that the virtual machine has the cores to itself, and then takes none.
for project in vm local; do
  npx vitest run --project "$project" "${second_try[@]}" "${left_out[@]}" || status=$?
done
for what in "${not_run[@]}"; do echo "Not run: $what"; done
exit "$status"
