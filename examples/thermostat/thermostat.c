/* Reads temperatures in tenths of a degree, smooths them, and switches a heater. */
#include <stdio.h>

int sensor, filtered = 200, heater, switches, coldest = 1000;

static void filter(void) { filtered = (3 * filtered + sensor) / 4; }

static void regulate(void) {
    int wanted = filtered < 190 ? 1 : filtered > 210 ? 0 : heater;
    if (wanted != heater) {
        heater = wanted;
        switches++;
    }
}

int main(void) {
    int reading;
    while (scanf("%d", &reading) == 1) {
        sensor = reading;
        filter();
        regulate();
        if (sensor < coldest)
            coldest = sensor;
    }
    printf("heater %s after %d switches, coldest %d\n", heater ? "on" : "off", switches, coldest);
    return 0;
}
