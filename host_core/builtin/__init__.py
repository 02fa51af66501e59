"""The plugins that ship with the kernel. They use the public API alone, like any other."""
