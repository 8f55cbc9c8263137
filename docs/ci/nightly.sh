#!/bin/sh
# Usage: nightly.sh PROJECT WORKFLOW
# It is silent unless there is an error or a failed record, so cron sends mail only then.
set -eu
cd "$1"
workflow=$2

status=0
report=$(agac -q run -a "$workflow" --park-reviews 2>&1) || status=$?
if [ "$status" -eq 3 ]; then
  # Some records failed. They get one more chance, as the cause may have passed.
  status=0
  report=$(agac -q retry -a "$workflow" --park-reviews 2>&1) || status=$?
fi
if [ "$status" -eq 0 ] || [ "$status" -eq 3 ]; then
  pruned=$(agac clean -a "$workflow" --prune --keep-days 30 --force 2>&1) || echo "$pruned" >&2
fi
# 4 means that records wait, as for a batch or a review. The next run resumes them.
if [ "$status" -ne 0 ] && [ "$status" -ne 4 ]; then
  echo "$report" >&2
  exit "$status"
fi
