namespace shapes {
template <typename T> struct Stack {
    T top;
    void push(T value) { top = value; }
    bool operator<(const Stack &other) const { return top < other.top; }
};
int area(int side) { return side * side; }
double area(double radius) { return 3 * radius * radius; }
template <typename T> T larger(T a, T b) { return a < b ? b : a; }
}

int main() {
    shapes::Stack<int> stack;
    stack.push(shapes::larger(shapes::area(2), (int)shapes::area(1.0)));
    return stack < stack;
}
