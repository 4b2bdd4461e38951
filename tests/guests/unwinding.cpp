// With a wrong `n`, one round of the loop throws through a frame that has a destructor.
volatile int input = 3, four = 4;
volatile int n, hit, caught, cleaned, rounds, after;

struct Guard { ~Guard() { cleaned = cleaned + 1; } };

__attribute__((noinline)) void check(int i) { if (i == 1 && n != 3) throw i; }
__attribute__((noinline)) void guarded(int i) { Guard guard; check(i); }

int main() {
    try { throw 0; } catch (int) {}  // the first one sorts the unwinding tables, and would count as a hang
    n = input; /* fault */
    for (int i = 0; i < four; i++) {
        try { guarded(i); hit = hit + 1; } catch (int) { caught = 1; }
        rounds = rounds + 1;
    }
    after = 7;
}
