# shellcheck shell=bash
# Installs the programs that tests and linters need, where they are missing. Sourced by the other scripts.

readonly TOOLS=${XDG_CACHE_HOME:-$HOME/.cache}/airfield/tools
export PATH=$PATH:$TOOLS/bin:$TOOLS-debian:/usr/sbin:/sbin

# alone COMMAND...: scripts that run side by side install one at a time.
alone() {
  mkdir -p "${TOOLS%/*}"
  (
    flock 9
    "$@" 9>&-
  ) 9>"$TOOLS.lock"
  hash -r
}

# lacking PROGRAM=PACKAGE...: prints the packages whose program is missing.
lacking() {
  local pair
  for pair; do is_usable "${pair%=*}" || echo "${pair#*=}"; done
}

# From 1.21 on, Go fetches the version that a module asks for.
is_usable() {
  command -v "$1" >/dev/null && [[ $1 != go || ! $(go version) =~ go1\.(1?[0-9]|20)[^0-9] ]]
}

# The Go that is installed here must come before one that is too old.
if ! is_usable go; then PATH=$TOOLS/bin:$PATH; fi

# from_debian PROGRAM=PACKAGE...: needs root, and does nothing without it.
from_debian() {
  local packages
  mapfile -t packages < <(lacking "$@")
  if ((${#packages[@]} && EUID == 0)) && command -v apt-get >/dev/null; then
    echo "installing ${packages[*]}" >&2
    apt-get update -qq
    DEBIAN_FRONTEND=noninteractive apt-get install -qq --no-install-recommends "${packages[@]}" >/dev/null
  fi
}

# unpack_debian PROGRAM PACKAGE: takes one program from a package whose installation would start a server.
unpack_debian() {
  if command -v "$1" >/dev/null || ! command -v apt-get >/dev/null; then return; fi
  local folder
  folder=$(mktemp -d)
  if ((EUID == 0)); then apt-get update -qq; fi
  (cd "$folder" && apt-get download -qq "$2" && dpkg-deb --extract ./*.deb . && install -D usr/*bin/"$1" "$TOOLS-debian/$1")
  if ((EUID == 0)) && [[ $(ldd "$TOOLS-debian/$1" 2>&1) == *"not found"* ]]; then
    DEBIAN_FRONTEND=noninteractive apt-get satisfy -qq --no-install-recommends "$(dpkg-deb --field "$folder"/*.deb Depends)" >/dev/null
  fi
  rm -rf "$folder"
}

# from_conda PROGRAM=PACKAGE...: installs into the user's cache, and does nothing without a conda client.
from_conda() {
  local packages conda verb=create
  mapfile -t packages < <(lacking "$@")
  conda=$(type -P micromamba || type -P mamba || type -P conda) || return 0
  if ((${#packages[@]})); then
    echo "installing ${packages[*]} into $TOOLS" >&2
    if [[ -d $TOOLS/conda-meta ]]; then verb=install; fi
    "$conda" "$verb" --yes --quiet --override-channels --channel conda-forge --prefix "$TOOLS" "${packages[@]}"
  fi
}

# require PROGRAM...
require() {
  local program
  for program; do
    if ! is_usable "$program"; then
      echo "$program is missing or too old: install it, or micromamba, with which this script installs its tools" >&2
      exit 1
    fi
  done
}
