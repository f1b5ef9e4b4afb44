"""Where to hang lamps."""

from luxfix.planning.layouts.proposal import Layout, Proposal, propose_layout

__all__ = ["Layout", "Proposal", "propose_layout"]
