# Set-up for tests/run and benches/run. Everything listens on loopback, and stops when the calling script ends.

tools=$PWD/target
scratch=$(mktemp -d)
chmod 755 "$scratch"
started=()

stop_services() {
    for pid in "${started[@]}"; do kill -KILL "$pid" 2>/dev/null || true; done
    [[ ! -f $scratch/postgres/data/postmaster.pid ]] || as_postgres "$postgres_bin/pg_ctl" -s -D "$scratch/postgres/data" -m immediate stop
    wait 2>/dev/null
    rm -rf "$scratch"
}
trap stop_services EXIT

has() { command -v "$1" >/dev/null; }

# Prints COUNT different free ports, below the range that the system gives to outgoing connections.
free_ports() {
    python3 - "$1" <<'PYTHON'
import random, socket, sys
ports = random.sample(range(20000, 32000), 200)
print(*[port for port in ports if socket.socket().connect_ex(("127.0.0.1", port))][: int(sys.argv[1])])
PYTHON
}

# Takes COMMAND:PACKAGE pairs. Only root installs: elsewhere, what needs a missing tool is skipped.
install_debian_packages() {
    local missing=()
    for pair in "$@"; do PATH=$PATH:/usr/sbin has "${pair%%:*}" || missing+=("${pair##*:}"); done
    ((${#missing[@]})) || return 0
    if [[ $(id -u) == 0 ]] && has apt-get; then
        apt-get update -qq
        DEBIAN_FRONTEND=noninteractive apt-get install -y -qq --no-install-recommends "${missing[@]}" >/dev/null
    else
        echo "Not installed: ${missing[*]}" >&2
    fi
}

find_postgres() {
    postgres_bin=$(ls -d /usr/lib/postgresql/*/bin "$tools/postgres/bin" 2>/dev/null | tail -n 1) || true
    [[ -x $postgres_bin/initdb ]] || { has initdb && postgres_bin=$(dirname "$(command -v initdb)"); }
}

install_system_tools() {
    install_debian_packages rsync:rsync scp:openssh-client sshd:openssh-server htpasswd:apache2-utils curl:curl \
        chromium:chromium chromedriver:chromium-driver pgbouncer:pgbouncer node:nodejs npm:npm buildah:buildah
    find_postgres || install_debian_packages initdb:postgresql
    if ! find_postgres && has micromamba; then micromamba create -q -y -p "$tools/postgres" -c conda-forge postgresql; fi
}

install_clients() {
    if ! cmp -s tests/requirements.txt "$tools/clients/requirements.txt"; then
        python3 -m venv "$tools/clients"
        "$tools/clients/bin/pip" install --quiet --upgrade -r tests/requirements.txt
        cp tests/requirements.txt "$tools/clients/"
    fi
}

install_node_packages() {
    if has npm && ! cmp -s tests/package.json "$tools/node/installed.json"; then
        install -D -m 644 tests/package.json "$tools/node/package.json"
        npm install --prefix "$tools/node" --silent --ignore-scripts --no-audit --no-fund
        cp tests/package.json "$tools/node/installed.json"
    fi
}

# It is only unpacked, since installing Debian's package would start a Prometheus server.
install_promtool() {
    if ! has promtool && [[ ! -x $tools/prometheus/usr/bin/promtool ]] && has apt-get; then
        [[ $(id -u) != 0 ]] || apt-get update -qq
        (cd "$scratch" && { apt-get download -qq promtool 2>/dev/null || apt-get download -qq prometheus; } &&
            dpkg -x prom*.deb "$tools/prometheus") || echo "Not installed: promtool" >&2
    fi
}

install_kubernetes() {
    if [[ ! -x $tools/kubernetes/bin/shellcheck ]] && has micromamba; then
        micromamba create -q -y -p "$tools/kubernetes" -c conda-forge \
            kubernetes-server kubernetes-client kubernetes-helm etcd actionlint shellcheck
    fi
}

# PostgreSQL does not run as root.
as_postgres() {
    if [[ $(id -u) == 0 ]]; then (cd / && setpriv --reuid=65534 --regid=65534 --clear-groups "$@"); else "$@"; fi
}

start_postgres() {
    if ! find_postgres; then
        [[ ${CI:-} != true ]] || { echo "PostgreSQL is needed under CI." >&2; exit 1; }
        echo "No PostgreSQL: its tests are skipped." >&2
        return
    fi
    local port home=$scratch/postgres
    port=$(free_ports 1)
    install -d -m 777 "$home"
    as_postgres "$postgres_bin/initdb" -D "$home/data" -U test -A trust -E UTF8 --no-locale --no-sync >/dev/null
    as_postgres "$postgres_bin/pg_ctl" -s -w -D "$home/data" -l "$home/log" start \
        -o "-h 127.0.0.1 -p $port -k $home -c max_connections=400 ${POSTGRES_OPTIONS--c fsync=off}"
    export TEST_POSTGRES_URL=postgres://test@127.0.0.1:$port
}

# SeaweedFS where micromamba can fetch it, and else moto, which takes any keys.
start_s3() {
    local ports
    read -ra ports <<<"$(free_ports 8)"
    if [[ ! -x $tools/seaweedfs/bin/weed ]] && has micromamba; then
        micromamba create -q -y -p "$tools/seaweedfs" -c conda-forge seaweedfs
    fi
    if [[ -x $tools/seaweedfs/bin/weed ]]; then
        mkdir "$scratch/s3"
        echo '{"identities":[{"name":"test","credentials":[{"accessKey":"test-key","secretKey":"test-secret"}],
               "actions":["Admin","Read","Write","List"]}]}' >"$scratch/s3.json"
        "$tools/seaweedfs/bin/weed" server -dir="$scratch/s3" -ip=127.0.0.1 -ip.bind=127.0.0.1 -master.telemetry=false \
            -master.volumeSizeLimitMB=1024 -volume.max=64 -filer -s3 -s3.port.iceberg=0 -s3.config="$scratch/s3.json" \
            -s3.port="${ports[0]}" -s3.port.grpc="${ports[1]}" -master.port="${ports[2]}" -master.port.grpc="${ports[3]}" \
            -volume.port="${ports[4]}" -volume.port.grpc="${ports[5]}" -filer.port="${ports[6]}" -filer.port.grpc="${ports[7]}" \
            >"$scratch/s3.log" 2>&1 &
        export TEST_S3_CHECKS_KEYS=1
    else
        [[ -x $tools/moto/bin/moto_server ]] || { python3 -m venv "$tools/moto" && "$tools/moto/bin/pip" install --quiet 'moto[s3]' flask flask-cors; }
        "$tools/moto/bin/moto_server" -H 127.0.0.1 -p "${ports[0]}" >"$scratch/s3.log" 2>&1 &
    fi
    started+=($!)
    disown
    export TEST_S3_ENDPOINT=http://127.0.0.1:${ports[0]}
    local put=(curl -sf -o /dev/null --noproxy '*' -X PUT --aws-sigv4 aws:amz:us-east-1:s3 -u test-key:test-secret
        -H 'x-amz-content-sha256: UNSIGNED-PAYLOAD' -H 'content-type: application/octet-stream')
    for _ in $(seq 240); do
        "${put[@]}" "$TEST_S3_ENDPOINT/wheels" || true
        "${put[@]}" --data-binary "$(seq 1000)" "$TEST_S3_ENDPOINT/wheels/ready" && return
        sleep 0.5
    done
    tail "$scratch/s3.log" >&2
    echo "The S3 server did not start." >&2
    exit 1
}
