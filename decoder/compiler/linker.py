"""Links compiled kernels into one optimized LLVM module for the host."""

from collections.abc import Sequence

import llvmlite.binding as llvm

from dmhmm.decoder.compiler.pipeline import CompiledKernel


def link_kernels(
    entries: Sequence[CompiledKernel], machine: llvm.TargetMachine, speed: int
) -> llvm.ModuleRef:
    """Return a module that exports `entries` as C functions, optimized at level `speed` (0-3)."""
    definitions = {name: text for entry in entries for name, text in entry.definitions.items()}
    header = f'target triple = "{machine.triple}"\ntarget datalayout = "{machine.target_data}"'
    module = llvm.parse_assembly("\n".join([header, *definitions.values()]))
    for entry in entries:
        module.get_function(entry.name).linkage = "external"
    module.verify()

    tuning = llvm.create_pipeline_tuning_options(speed_level=speed)
    tuning.loop_vectorization = tuning.slp_vectorization = speed > 1
    tuning.loop_interleaving = tuning.loop_unrolling = speed > 1
    builder = llvm.create_pass_builder(machine, tuning)
    builder.getModulePassManager().run(module, builder)
    return module
