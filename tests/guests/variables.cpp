namespace plant {
struct Base { int id = 1; };
struct Valve : Base {
    static int made;
    double opening = 0.5;
    void open(const double &amount) { opening += amount; }
};
int Valve::made = 2;
Valve valve;
}

int main() {
    plant::valve.open(0.25);
    return 0;
}
