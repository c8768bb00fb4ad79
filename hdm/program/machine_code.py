"""Functions of the small language as machine code for this processor, made by LLVM. It needs no C compiler."""

from functools import cache, partial
from threading import RLock

from llvmlite import binding

from hdm.program.llvm_syntax import module_text
from hdm.program.syntax import Function

_COMPILING = RLock()
_addresses: dict[tuple[Function, int], int] = {}


@cache
def host_lanes() -> int:
    """Return how many floats fit in one of this processor's vector registers."""
    features = binding.get_host_cpu_features()
    return 16 if features.get("avx512f") else 8 if features.get("avx") else 4


def address_of(function: Function, lanes: int) -> int:
    """Return where a function's code starts. The code holds no weights, so all models with such a layer share it."""
    with _COMPILING:
        address = _addresses.get((function, lanes))
        if address is None:
            name = f"{function.kind}_{id(function)}"  # the key below keeps the function, and so its id, from reuse
            address = _compile(module_text(function, name, lanes, partial(address_of, lanes=lanes)), name)
            _addresses[function, lanes] = address
        return address


@cache
def _engine() -> tuple[binding.ExecutionEngine, binding.TargetMachine]:
    binding.initialize_native_target()
    binding.initialize_native_asmprinter()
    processor, features = binding.get_host_cpu_name(), binding.get_host_cpu_features().flatten()
    target = binding.Target.from_triple(binding.get_process_triple())
    machine = target.create_target_machine(processor, features, opt=2, jit=True)
    return binding.create_mcjit_compiler(binding.parse_assembly(""), machine), machine


def _compile(text: str, name: str) -> int:
    engine, machine = _engine()
    options = binding.create_pipeline_tuning_options(speed_level=1)
    options.loop_vectorization = options.loop_unrolling = False  # the loops say so themselves, where it pays
    with binding.parse_assembly(f'target datalayout = "{machine.target_data}"\n{text}') as module:
        module.triple = machine.triple
        passes = binding.create_pass_builder(machine, options)
        passes.getModulePassManager().run(module, passes)
        engine.add_module(module)
        engine.finalize_object()
        address = engine.get_function_address(name)
        engine.remove_module(module)
    return address
