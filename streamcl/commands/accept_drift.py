"""`streamcl accept-drift`: says that the world has changed, so the present is the reference."""

from shlex import quote

from streamcl.commands.options import grouped
from streamcl.commands.remote import Remote, require_model
from streamcl.commands.terminal import tell
from streamcl.errors import brief


@grouped
def accept_drift(*, remote: Remote) -> None:
    """Say that the right answers have changed. This ends a forgetting or collapse alert."""
    with remote.client() as client:
        require_model(client, remote.model)
        undo = client.accept_drift()
    tell(f"The present is now the reference of {brief(remote.model)}.")
    tell(f"To undo this, roll back to {quote(undo)}")
