"""An aircraft on an arresting cable, and what a safe arrest is."""

import re

TICK_SECONDS = 0.05
PULSE_METRES = 0.05
NEWTONS_A_STEP = 60  # of brake force, for each step of pressure
VALVE_LAG = 0.3  # the share of its way to the demand that the pressure goes in a tick
RUNWAY_METRES, MOST_G = 335, 1.3


class Aircraft:
    tick = "clock_tick"
    kilograms = 16_000

    def __init__(self) -> None:
        self.speed, self.position, self.pressure, self.hardest = 60.0, 0.0, 0.0, 0.0

    def step(self, variables: dict[str, float]) -> None:
        self.pressure += VALVE_LAG * (min(variables["valve_dac"], 4000) - self.pressure)
        braking = self.pressure * NEWTONS_A_STEP / self.kilograms if self.speed else 0
        self.hardest = max(self.hardest, braking)
        self.speed = max(0.0, self.speed - braking * TICK_SECONDS)
        self.position += self.speed * TICK_SECONDS
        variables["drum_counter"] = self.position / PULSE_METRES
        variables["pressure_adc"] = self.pressure

    def save(self) -> tuple[float, ...]:
        return self.speed, self.position, self.pressure, self.hardest

    def restore(self, state: tuple[float, ...]) -> None:
        self.speed, self.position, self.pressure, self.hardest = state

    def output(self) -> str:
        return f"{self.position:.1f} m, {self.speed:.1f} m/s left, at most {self.hardest / 9.81:.2f} g"


def is_safe(_golden: dict[str, bytes], faulty: dict[str, bytes]) -> bool:
    """Any arrest will do that stops on the runway without hurting the pilot."""
    position, speed, g = map(float, re.findall(rb"[\d.]+", faulty["simulator"]))
    return position <= RUNWAY_METRES and speed == 0 and g <= MOST_G
