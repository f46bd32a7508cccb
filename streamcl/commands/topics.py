"""`streamcl topics`: lists what a bag holds."""

import re
from collections import Counter
from collections.abc import Iterable
from contextlib import ExitStack
from typing import Annotated

import typer
from streamcl_adapters.extras import require

from streamcl.commands.options import AsJson, MsgPath
from streamcl.commands.terminal import counted, print_json, say, tell


def topics(
    path: Annotated[
        str, typer.Argument(metavar="BAG", help="A ROS 1 bag, a ROS 2 bag or an MCAP file.")
    ],
    as_json: AsJson = False,
    msg_path: MsgPath = None,
) -> None:
    """List a bag's topics, with the fields that --feature and --target can name."""
    require("bags")
    from streamcl_adapters.bags.fields import is_bookkeeping
    from streamcl_adapters.bags.recording import Bag
    from streamcl_adapters.bags.selection import Catalog

    with ExitStack() as stack:
        bag = Bag(path, msg_path or (), stack)
        catalog = Catalog(bag, bag.topics)
    for note in [*bag.notes, *catalog.faults.values()]:
        say(note)
    fields = {
        topic: [path for path in found if not is_bookkeeping(path)]
        for topic, found in catalog.fields.items()
    }
    duration_s = (max(bag.times_ns) - min(bag.times_ns)) / 1e9
    if as_json:
        about = {
            name: t._asdict() | {"fields": fields.get(name, [])} for name, t in bag.topics.items()
        }
        print_json({"duration_s": duration_s, "topics": about})
        return
    tell(f"{path}: {counted(len(bag.topics), 'topic')} over {duration_s:,.1f} s")
    for name, topic in bag.topics.items():
        rate = f", {topic.messages / duration_s:,.1f} a second" if duration_s > 0.001 else ""
        print()
        tell(f"{name}: {topic.type}, {counted(topic.messages, 'message')}{rate}")
        for line in _abridged(fields.get(name, [])):
            tell(f"  {line}")


def _abridged(paths: Iterable[str]) -> list[str]:
    """
    >>> _abridged(["/scan.ranges.0", "/scan.ranges.1", "/scan.angle"])
    ['/scan.ranges.* (2 values)', '/scan.angle']
    """
    counts = Counter(re.sub(r"\.\d+(?=\.|$)", ".*", path) for path in paths)
    return [
        f"{path} ({counted(n, 'value')})" if "*" in path else path for path, n in counts.items()
    ]
