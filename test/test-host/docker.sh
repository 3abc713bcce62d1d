#!/bin/bash
# docker.sh DIR: starts Docker in the running guest, loads local/worker:1 and forwards the engine's socket to DIR/docker.sock.
set -eu
cd "$1"
ssh -F ssh guest 'systemctl start docker && docker load -q -i /worker.tar'
rm -f docker.sock; ssh -F ssh -O forward -L "$PWD/docker.sock:/run/docker.sock" guest
