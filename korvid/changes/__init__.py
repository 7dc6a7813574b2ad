"""Every mutation: plan, preview, approval, audit, execution, undo."""
