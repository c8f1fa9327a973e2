# Usage: sh supervise.sh DIR API_PORT ETCD_PORT PEER_PORT
#
# Starts etcd and the API server, and the controllers after a line on standard input. Only the test
# holds the other end, so end-of-file means that it is over, however it ended.
dir=$1 etcd=http://127.0.0.1:$3 peer=http://127.0.0.1:$4
cd "$dir" || exit

start() {
	"$@" </dev/null >"$1.log" 2>&1 &
	started="$! $started"
}

start etcd --data-dir "$dir/data" --unsafe-no-fsync --listen-client-urls "$etcd" --advertise-client-urls "$etcd" \
	--listen-peer-urls "$peer" --initial-advertise-peer-urls "$peer" --initial-cluster "default=$peer"
# Every address is on loopback, so that the server can be made to dial nothing else.
start kube-apiserver --etcd-servers "$etcd" --bind-address 127.0.0.1 --advertise-address 127.0.0.1 --secure-port "$2" \
	--endpoint-reconciler-type none --service-cluster-ip-range 127.77.0.0/16 --feature-gates CBORServingAndStorage=true \
	--tls-cert-file certificate --tls-private-key-file key --token-auth-file tokens --authorization-mode RBAC \
	--service-account-issuer "https://127.0.0.1:$2" --service-account-key-file key --service-account-signing-key-file key
if read -r _; then
	start kube-controller-manager --kubeconfig kubeconfig --secure-port 0 --leader-elect=false --kube-api-qps 200 --kube-api-burst 400 \
		--service-account-private-key-file key --root-ca-file certificate --flex-volume-plugin-dir "$dir/flex"
	read -r _
fi
# shellcheck disable=SC2086
kill -KILL $started
wait
rm -rf "$dir"
