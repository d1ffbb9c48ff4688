#!/bin/sh
# The one step of action.yml, which describes its variables.
set -eu

prefix=$(mktemp -d "$RUNNER_TEMP/soft-urma.XXXXXX")

# Fails if the action's ref is no release, and ends the step if the file is damaged.
download() {
    case $ACTION_REF in v[0-9]*) ;; *) return 1 ;; esac
    name=soft-urma-${ACTION_REF#v}-$(uname -m)-linux.tar.gz
    for file in SHA256SUMS "$name"; do
        curl --fail --silent --show-error --location --retry 3 --output "$prefix/$file" \
            "$GITHUB_SERVER_URL/$ACTION_REPOSITORY/releases/download/$ACTION_REF/$file" || return 1
    done
    (cd "$prefix" && sha256sum --check --ignore-missing SHA256SUMS) || exit 1
    TARBALL=$prefix/$name
}

if [ -n "$TARBALL" ] || download; then
    tar -xzf "$TARBALL" -C "$prefix" --strip-components 1
else
    echo "No release file was taken, so Cargo builds the command, which needs Rust."
    cargo install --locked --root "$prefix" --path "$GITHUB_ACTION_PATH/cli"
fi

sdk=$prefix/sdk
"$prefix/bin/urma" sdk --abi "$ABI" "$sdk" >/dev/null

echo "$prefix/bin" >>"$GITHUB_PATH"
echo "sdk=$sdk" >>"$GITHUB_OUTPUT"
# shellcheck source=/dev/null
. "$sdk/env.sh"
sed -n 's/^export \([A-Z_]*\)=.*/\1/p' "$sdk/env.sh" | while read -r variable; do
    echo "$variable=$(printenv "$variable")"
done >>"$GITHUB_ENV"
