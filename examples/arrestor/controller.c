/* Stops an aircraft that has caught a cable. The cable unwinds a drum, and a valve sets the drum's brake pressure. */
#include <stdio.h>
#include <stdlib.h>

/* The hardware's registers. `plant.py` sets the first two, and reads the third. */
volatile unsigned short drum_counter; /* counts a pulse for each 5 cm of cable */
volatile unsigned short pressure_adc; /* 0 to 4000, in steps of 5 kPa */
volatile unsigned short valve_dac;    /* 0 to 4000 */

enum { TICK_MS = 50, PULSE_CM = 5, STOP_CM = 28000, MOST_PRESSURE = 4000, CHECKPOINTS = 6, LAST_TICK = 400 };
enum { PLAUSIBLE_PRESSURE = 2600 };
static const int checkpoint_cm[CHECKPOINTS] = {500, 2500, 6000, 11000, 17000, 23000};

int ticks;          /* clock */
int pulses;         /* distance */
int distance_cm;
int speed_cm_s;
int still_ticks;
int checkpoint;     /* set point */
int set_point;
int pressure;       /* pressure sensor */
int integral;       /* regulator */
int demand;

#define CLAMP(value, low, high) ((value) < (low) ? (low) : (value) > (high) ? (high) : (value))

/* A real controller would switch to a fixed pressure here. */
void implausible(void) { exit(3); }

void clock_tick(void) { ticks++; }

void measure_distance(void) {
    static unsigned short last_count;
    unsigned short count = drum_counter;
    unsigned short fresh = count - last_count;
    last_count = count;
    pulses += fresh;
    distance_cm = pulses * PULSE_CM;
    speed_cm_s = fresh * PULSE_CM * (1000 / TICK_MS);
    still_ticks = fresh ? 0 : still_ticks + 1;
}

/* At each checkpoint, the pressure that would stop this speed in the runway that is left. */
void calculate_set_point(void) {
    if (checkpoint < CHECKPOINTS && distance_cm >= checkpoint_cm[checkpoint]) {
        int left_cm = CLAMP(STOP_CM - distance_cm, 500, STOP_CM);
        int speed = CLAMP(speed_cm_s, 0, 12000);
        set_point = CLAMP(speed * speed / left_cm, 300, MOST_PRESSURE);
        checkpoint++;
#ifdef CHECKED
        if (set_point > PLAUSIBLE_PRESSURE)
            implausible();
#endif
    }
}

void sense_pressure(void) { pressure = (pressure + 3 * pressure_adc) / 4; }

void regulate(void) {
    int error = set_point - pressure;
    integral = CLAMP(integral + error / 8, -500, 500);
    demand = set_point + error / 2 + integral;
}

void drive_valve(void) { valve_dac = CLAMP(demand, 0, MOST_PRESSURE); }

int main(void) {
    while (still_ticks < 4 && ticks < LAST_TICK) {
        clock_tick();
        measure_distance();
        calculate_set_point();
        sense_pressure();
        regulate();
        drive_valve();
    }
    puts(still_ticks >= 4 ? "stopped" : "timed out");
    return 0;
}
