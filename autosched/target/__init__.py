"""What the hardware is: instruction set, vector width, registers, caches and cores."""

from autosched.target.hardware import Hardware, HardwareParams, Setting, TargetError
from autosched.target.target import Target, why_not_runnable

__all__ = ["Hardware", "HardwareParams", "Setting", "Target", "TargetError", "why_not_runnable"]
