"""An object described, with its events."""

from korvid.workspace.views.manifest import ManifestView


class DescribeView(ManifestView):
    pass
