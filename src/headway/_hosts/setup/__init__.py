"""What `install`, `uninstall` and `doctor` share. Each host's own part is its package's `install` module."""

from importlib import import_module

from headway._hosts.setup.interface import Installer


def installer_of(host: str) -> Installer:
    installer: Installer = import_module(f"headway._hosts.{host.replace('-', '_')}.install").INSTALLER
    return installer
