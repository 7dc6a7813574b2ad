#!/usr/bin/env bash
# Process 1 of the test cluster's private PID, mount and network namespaces. cluster.py writes its files and starts it.
set -u
port=$1

retry() { until "$@" >/dev/null 2>&1; do sleep 0.2; done; }

# Whatever the kubelet and containerd write or tune lands in this folder, not on the host.
for folder in /var/lib /var/log; do
  mkdir -p "private$folder" && mount --bind "private$folder" $folder
done
mount -t tmpfs tmpfs /run
findmnt --raw --noheadings --output TARGET --submounts /sys/fs/cgroup | xargs -rn1 mount -o remount,bind,ro
(cd sysctl && find . -type f -exec mount --bind {} /proc/sys/{} \;)
mount --make-rshared /
ip link set lo up
ip link add node type bridge
ip address add 10.243.0.1/24 dev node
ip link set node up

socat -b 262144 UNIX-LISTEN:api.sock,fork,backlog=256 "TCP:127.0.0.1:$port,nodelay" 2>logs/socat &
etcd --data-dir etcd --unsafe-no-fsync --quota-backend-bytes 8000000000 2>logs/etcd &
containerd --config containerd.toml 2>logs/containerd &

# The API server comes back whenever it is killed, unless the file `down` exists.
while true; do
  retry test ! -e down
  kube-apiserver --secure-port "$port" --advertise-address 10.243.0.1 --etcd-servers http://127.0.0.1:2379 \
    --tls-cert-file server.pem --tls-private-key-file server.pem --client-ca-file ca.pem \
    --authorization-mode RBAC --allow-privileged --service-cluster-ip-range 10.96.0.0/16 \
    --service-account-issuer https://kubernetes \
    --service-account-key-file accounts.pem --service-account-signing-key-file accounts.pem \
    --kubelet-client-certificate admin.pem --kubelet-client-key admin.pem --kubelet-preferred-address-types InternalIP \
    --audit-policy-file audit.yaml --audit-log-path audit.log 2>>logs/apiserver
done &

retry ctr --namespace k8s.io images import images.tar
retry kubectl --kubeconfig kubeconfig get --raw /readyz
kube-scheduler --kubeconfig kubeconfig --secure-port 0 --leader-elect=false 2>logs/scheduler &
# Without the two node controllers, pods on a Node that has no kubelet keep whatever status a test gives them.
kube-controller-manager --kubeconfig kubeconfig --secure-port 0 --leader-elect=false \
  --root-ca-file ca.pem --service-account-private-key-file accounts.pem \
  --controllers '*,-node-lifecycle-controller,-taint-eviction-controller' 2>logs/controllers &
kubelet --kubeconfig kubeconfig --config kubelet.yaml --hostname-override node-1 --node-ip 10.243.0.1 2>logs/kubelet &
wait
