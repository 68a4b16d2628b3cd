# shellcheck shell=bash
# What the checks of the npm package need. Source it after tools.sh.

# node_at MAJOR: prints the path of that release of Node.
node_at() {
    local prefix
    if [[ $(node --version 2>/dev/null) == v$1.* ]]; then
        command -v node
    elif has micromamba; then
        prefix=$(conda_env "node-$1" "nodejs=$1") && echo "$prefix/bin/node"
    else
        npm exec --yes --package "node@$1" -- node --print process.execPath
    fi
}

# conda-forge has no Chromium. $CHROMIUM names one that is not on PATH.
need_chromium() {
    if [[ -n ${CHROMIUM-} ]] || has chromium || has chromium-browser || has google-chrome; then
        return
    elif has apt-get; then
        apt_install chromium
    else
        echo "error: please install Chromium or Chrome, and name its program in CHROMIUM" >&2
        return 1
    fi
}
