"""A robot's week of faults, with a spool: python -m benchmarks.service.week [SEED]"""

import sys
from pathlib import Path
from tempfile import TemporaryDirectory

from benchmarks.harness.week import live_a_week

if __name__ == "__main__":
    seed = int(sys.argv[1]) if sys.argv[1:] else 1
    with TemporaryDirectory() as home:
        # Ten minutes of readings at 10 Hz.
        week = live_a_week(
            Path(home), seed, shifts_a_day=8, service_reboots=3, outage_readings=6000
        )
    samples, calls = week.rolled_back
    print(", ".join(f"{fault}: {times}" for fault, times in sorted(week.faults.items())))
    print(f"before the restore, identical to an undisturbed model: {week.is_identical}")
    print(f"{week.taught:,} samples taught, {week.learned:,} learned")
    print(f"the restore undid {samples} samples in {calls} calls; reported lost: {week.reported}")
    is_accounted = week.learned == week.taught - samples and week.reported == {
        "out_of_order": calls
    }
    sys.exit(not (week.is_identical and is_accounted))
