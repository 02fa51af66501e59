"""The plugins that ship with the kernel. Like any other plugin, they use only the public API."""
