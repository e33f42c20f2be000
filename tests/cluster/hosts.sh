# Two hosts on one machine, `alpha` and `beta`: network namespaces with a cable between them, each
# with its own name, /dev/shm and /mnt. A script that sources this starts again as the first process
# of private namespaces, so that it can leave no process, mount or interface behind.
if [ $$ != 1 ]; then
    apart=(unshare --net --mount --pid --fork --mount-proc --kill-child)
    [ "$(id -u)" = 0 ] || apart+=(--map-root-user)
    trial='mount -t tmpfs none /run && ip netns add a && ip link add one type veth peer name two'
    if ! refusal=$("${apart[@]}" sh -c "$trial" 2>&1); then
        echo "skipped: two hosts need namespaces and iproute2: $refusal"
        exit 77
    fi
    exec timeout -s KILL "${TIME_LIMIT:-300}" "${apart[@]}" bash "$0" "$@"
fi

# shellcheck source=tests/support/script_support.sh
source "$(dirname "${BASH_SOURCE[0]}")/../support/script_support.sh"
export PATH=$build:$scratch:$PATH ASAN_OPTIONS=${ASAN_OPTIONS:-}:detect_leaks=0 OMP_NUM_THREADS=1
export OMPI_ALLOW_RUN_AS_ROOT=1 OMPI_ALLOW_RUN_AS_ROOT_CONFIRM=1
export OMPI_MCA_odls_base_sigkill_timeout=0
export OMPI_MCA_btl=self,vader,tcp OMPI_MCA_pml=ob1 OMPI_MCA_mpi_yield_when_idle=1

if [[ $("${MPIEXEC:-mpirun}" --version 2>&1) != *Open*\ 4.* ]]; then
    echo "skipped: the two hosts are set up for Open MPI 4"
    exit 77
fi

mount -t tmpfs none /run
printf '127.0.0.1 localhost\n10.0.0.1 alpha\n10.0.0.2 beta\n' >hosts
mount --bind hosts /etc/hosts
ip netns add alpha
ip netns add beta
ip link add cable netns alpha type veth peer name cable netns beta

# on HOST COMMAND..., which also stands in for ssh.
cat >on <<'END'
#!/bin/sh
host=$1
shift
exec nsenter --target "$(cat "/run/$host.pid")" --net --uts --mount --root --wd="$PWD" sh -c "$*"
END
chmod +x on

address=1
for host in alpha beta; do
    ip -n $host address add 10.0.0.$((address++))/24 dev cable
    ip -n $host link set cable up
    ip -n $host link set lo up
    mkdir "$host.disk"
    nsenter --net=/run/netns/$host unshare --uts --mount sh -c "hostname $host &&
        mount -t tmpfs none /dev/shm && mount --bind $host.disk /mnt &&
        echo \$\$ >/run/$host.pid && exec sleep infinity" &
    disown
done

# wait_until SECONDS COMMAND...
wait_until() {
    local deadline=$((SECONDS + $1))
    until "${@:2}" >/dev/null 2>&1; do
        ((SECONDS < deadline)) || fail "$(tail -n 20 ./*.log; echo "still false after $1 s: ${*:2}")"
        sleep 0.05
    done
}
wait_until 20 test -s /run/alpha.pid -a -s /run/beta.pid

# The value of KEY in the JSON object of FILE: value_of KEY FILE
value_of() {
    sed -n "s/.*\"$1\": *\([^,}]*\).*/\1/p" "$2"
}

# To rounding, as their losses on the toy data show.
same_model() {
    local model losses=()
    for model in "$@"; do
        quietly pleat eval "$model" --data toys.csv --all-images --json
        losses+=("$(value_of loss output)")
    done
    awk -v a="${losses[0]}" -v b="${losses[1]}" 'BEGIN { exit !(a > 0 && (a - b)^2 <= (1e-5 * a)^2) }' ||
        fail "$1 and $2 have losses of ${losses[*]}"
}

no_process_is() {
    [ -z "$(grep -sx "$1" /proc/[0-9]*/comm)" ]
}

has_lines() {
    (($(wc -l <"$2") >= $1))
}

write_csv toys.csv
printf 'pleat-model 1\nconv filters=6 kernel=3 pad=1\nbatchnorm\nrelu\n' >net.txt
printf 'conv filters=8 kernel=4 stride=4\nrelu\ndense outputs=classes\n' >>net.txt
