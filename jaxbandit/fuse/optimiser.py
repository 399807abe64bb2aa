"""LLVM's optimiser, set up alike for every target."""

import llvmlite.binding as llvm


def machine_for(triple: str, processor: str, features: str, jit: bool = False) -> llvm.TargetMachine:
    llvm.initialize_all_targets()
    llvm.initialize_all_asmprinters()
    model = "jitdefault" if jit else "default"
    return llvm.Target.from_triple(triple).create_target_machine(processor, features, opt=2, codemodel=model, jit=jit)


def optimised(module: llvm.ModuleRef, machine: llvm.TargetMachine) -> llvm.ModuleRef:
    module.triple, module.data_layout = machine.triple, str(machine.target_data)
    module.verify()
    options = llvm.create_pipeline_tuning_options(speed_level=2)
    # The code is already as wide and as unrolled as it should be.
    options.loop_vectorization = options.slp_vectorization = options.loop_unrolling = options.loop_interleaving = False
    builder = llvm.create_pass_builder(machine, options)
    builder.getModulePassManager().run(module, builder)
    return module
