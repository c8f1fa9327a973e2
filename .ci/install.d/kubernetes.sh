# shellcheck shell=bash
# A control plane for internal/test/kuberig, and the clients that capture is tried with. Only these come on PATH.
install_kubernetes() {
	micromamba create -y -q -p "$TOOLS/kubernetes" -c conda-forge \
		etcd=3.4.16 kubernetes-server=1.34.3 kubernetes-client=1.34.3 kubernetes-helm=4.2.0
	micromamba create -y -q -p "$TOOLS/helm3" -c conda-forge kubernetes-helm=3.19.0
	ln -sf "$TOOLS"/kubernetes/bin/{etcd,kube-apiserver,kube-controller-manager,kubectl} "$TOOLS/bin/"
	ln -sf "$TOOLS/kubernetes/bin/helm" "$TOOLS/bin/helm4"
	ln -sf "$TOOLS/helm3/bin/helm" "$TOOLS/bin/helm3"
}
meanwhile kubernetes install_kubernetes
