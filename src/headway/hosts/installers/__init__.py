"""A module for each host: what `install`, `uninstall` and `doctor` need to know of it."""

from importlib import import_module

from headway.hosts.installers.interface import Installer


def installer_of(host: str) -> Installer:
    installer: Installer = import_module(f"{__name__}.{host.replace('-', '_')}").INSTALLER
    return installer
