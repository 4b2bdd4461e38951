/* `narrow` passes on bits 0 to 3 of `raw` to `finish`, in its own file, which passes on bit 0 to `show`, in another. */
volatile int input = 5, raw, narrowed, finished;
void show(void);

__attribute__((noinline)) void narrow(void) { narrowed = raw & 15; }
__attribute__((noinline)) void finish(void) { finished = narrowed & 1; }

int main(void) {
    raw = input;
    narrow();
    finish();
    show();
    return 0;
}
