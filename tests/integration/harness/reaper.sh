#!/bin/sh
# reaper.sh ROOT AIRFIELD NODE-LAB: once standard input closes, ends everything that a test binary started.
# The tests' own child processes are in this script's process group.
root=$1 airfield=$2 node_lab=$3
trap '' TERM INT HUP PIPE
read -r outcome
kill -s TERM 0
kill -s CONT 0

for lock in "$root"/*/fleet.lock; do
  if [ -e "$lock" ]; then "$airfield" dev down --dir "${lock%/*}" 2>/dev/null & fi
done
for lab in "$root"/lab-*; do
  if [ -e "$lab/state" ]; then "$node_lab" down "$lab" & fi
done
wait

if [ "$outcome" = passed ]; then
  rm -rf "$root"
else
  find "$root" ! -type d ! -name '*.log' -delete
  find "$root" -type d -empty -delete
  if [ -d "$root" ]; then echo "The logs of this run are kept in $root" >&2; fi
fi
kill -s KILL 0
