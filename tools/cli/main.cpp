#include "tools/program.hpp"

int main(int argc, char** argv) { return engine::run_program(argc, argv); }
