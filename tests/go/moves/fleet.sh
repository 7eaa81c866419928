# shellcheck shell=bash
# Runs this package on a fleet of two members. Sourced by hack/chaos and hack/bench-move.

source hack/fleet.sh

# on_two_members PROFILE [--dir D] [FLAG...]: AIRFIELD and --dir are as for on_fleet.
on_two_members() {
  local profile=$1 flags=() target
  shift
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
  target=$(realpath -m "${CARGO_TARGET_DIR:-target}")
  go build -C tests/go -buildvcs=false -o "$target/tmp/tests-go"
  if [[ -z ${AIRFIELD:-} ]]; then
    cargo build --locked --profile "$profile"
    AIRFIELD=$target/${profile/dev/debug}/airfield
  fi

  if [[ -n $dir ]]; then keep=yes; else dir=$(mktemp -d --tmpdir airfield-moves.XXXXXX); fi
  trap stop_fleet EXIT
  "$AIRFIELD" dev up --dir "$dir" --members 2 --empty >/dev/null
  "$target/tmp/tests-go" moves --airfield "$AIRFIELD" --dir "$dir" "${flags[@]}"
  # A purge deletes only what the fleet made.
  if [[ -z $keep ]]; then rm -rf "$dir/move-target"; fi
}
