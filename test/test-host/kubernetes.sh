#!/bin/bash
# kubernetes.sh DIR PORT PORT PORT PORT: a one-node cluster. The control plane runs here on those ports of 127.0.0.1;
# kubelet and containerd run in the guest, which must be up.
# On PATH: openssl, and conda-forge's etcd and kubernetes-server, -node and -client. Then: KUBECONFIG=DIR/kubeconfig
set -eu
cd "$1"; api=$2 kubelet=$3 etcd=http://127.0.0.1:$4 peer=http://127.0.0.1:$5
export KUBECONFIG=$PWD/kubeconfig KUBECACHEDIR=$PWD/kubecache
run() { nohup "$@" </dev/null >"$1.log" 2>&1 & echo $! > "$1.pid"; }
await() { until "$@" >/dev/null 2>&1; do [ $SECONDS -lt 240 ] || { echo "Never succeeded: $*" >&2; exit 1; }; sleep .5; done; }

# One throwaway certificate plays every part.
openssl req -x509 -newkey rsa:2048 -nodes -days 2 -keyout key.pem -out cert.pem -subj /O=system:masters/CN=admin \
  -addext subjectAltName=IP:127.0.0.1,DNS:localhost 2>/dev/null
cat > kubeconfig <<END
---
{apiVersion: v1, kind: Config, current-context: c, contexts: [{name: c, context: {cluster: c, user: u}}],
 clusters: [{name: c, cluster: {server: "https://127.0.0.1:$api", certificate-authority: cert.pem}}],
 users: [{name: u, user: {client-certificate: cert.pem, client-key: key.pem}}]}
END
rm -rf etcd
run etcd --data-dir etcd --listen-client-urls $etcd --advertise-client-urls $etcd --listen-peer-urls $peer
run kube-apiserver --etcd-servers $etcd --bind-address 127.0.0.1 --secure-port $api --advertise-address 127.0.0.1 \
  --endpoint-reconciler-type none --service-cluster-ip-range 198.51.100.0/24 --feature-gates SizeBasedListCostEstimate=false \
  --tls-cert-file cert.pem --tls-private-key-file key.pem --client-ca-file cert.pem --authorization-mode RBAC \
  --service-account-key-file cert.pem --service-account-signing-key-file key.pem --service-account-issuer https://localhost \
  --kubelet-client-certificate cert.pem --kubelet-client-key key.pem --kubelet-preferred-address-types Hostname

# The node is named localhost, so the API server finds its kubelet at the forwarded port.
ssh -F ssh -O forward -R "127.0.0.1:$api:127.0.0.1:$api" -L "127.0.0.1:$kubelet:127.0.0.1:$kubelet" guest
tar -ch kubeconfig cert.pem key.pem -C "$(dirname "$(command -v kubelet)")" kubelet | ssh -F ssh guest 'tar -xm -C /root'
await kubectl get --raw /readyz
run kube-controller-manager --kubeconfig kubeconfig --secure-port 0 --leader-elect=false \
  --service-account-private-key-file key.pem --root-ca-file cert.pem --flex-volume-plugin-dir "$PWD/flex"
run kube-scheduler --kubeconfig kubeconfig --secure-port 0 --leader-elect=false
ssh -F ssh guest bash -e <<END
cat > kubelet.yaml <<YAML
---
{apiVersion: kubelet.config.k8s.io/v1beta1, kind: KubeletConfiguration, address: 127.0.0.1, port: $kubelet,
 authentication: {x509: {clientCAFile: /root/cert.pem}}, resolvConf: "", makeIPTablesUtilChains: false,
 featureGates: {KubeletCrashLoopBackOffMax: true}, crashLoopBackOff: {maxContainerRestartPeriod: 2s}}
YAML
systemctl start containerd
ctr -n k8s.io images import /worker.tar >/dev/null
systemd-run -q -u kubelet /root/kubelet --kubeconfig /root/kubeconfig --config /root/kubelet.yaml --hostname-override localhost --node-ip 10.0.2.15
END
await kubectl wait --for condition=Ready node/localhost --timeout 5s
await kubectl get serviceaccount default
