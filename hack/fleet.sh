# shellcheck shell=bash
# Runs a command of tests/go on a fleet of its own. Sourced by other scripts.

source hack/tools.sh

# on_fleet COMMAND MEMBERS PROFILE [--dir D] [FLAG...]
#
# AIRFIELD names a binary to use in place of building one. With --dir, the fleet's data is kept and used again;
# without, only the logs of a failure are. The fleet is always stopped.
on_fleet() {
  local command=$1 members=$2 profile=$3 flags=()
  shift 3
  dir='' keep=''
  while (($#)); do
    case $1 in
      --dir) dir=${2:?--dir needs a folder} && shift ;;
      --dir=*) dir=${1#--dir=} ;;
      *) flags+=("$1") ;;
    esac
    shift
  done

  alone from_conda go=go
  require go
  local target
  target=$(realpath -m "${CARGO_TARGET_DIR:-target}")
  local driver=$target/tmp/tests-go
  (cd tests/go && go build -buildvcs=false -o "$driver")
  if [[ " ${flags[*]} " =~ \ (-h|--help)\  ]]; then
    sed -n '2,/^[^#]/s/^# \?//p' "hack/${0##*/}"
    exec "$driver" "$command" --help
  fi
  if [[ -z ${AIRFIELD:-} ]]; then
    cargo build --locked --profile "$profile"
    AIRFIELD=$target/${profile/dev/debug}/airfield
  fi

  if [[ -n $dir ]]; then keep=yes; else dir=$(mktemp -d --tmpdir "airfield-$command.XXXXXX"); fi
  trap stop_fleet EXIT
  "$AIRFIELD" dev up --dir "$dir" --members "$members" --empty >/dev/null
  PATH=$("$AIRFIELD" dev binaries):$PATH "$driver" "$command" --airfield "$AIRFIELD" --dir "$dir" "${flags[@]}"
}

stop_fleet() {
  if (($? == 0)) && [[ -z $keep ]]; then
    "$AIRFIELD" dev down --dir "$dir" --purge
    # A purge deletes only what the fleet made.
    rm -rf "$dir"
  else
    "$AIRFIELD" dev down --dir "$dir"
  fi
}
