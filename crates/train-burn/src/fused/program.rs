//! Compiles the kernels with CubeCL into pipelines that are then dispatched directly. CubeCL's own
//! launch makes a bind group and uploads arguments each time, which takes longer than a step.

use super::kernels::gather::{GATHER_WORKGROUP_SIZE, gather};
use super::kernels::{Vec4, head::head, stem::update_and_stem};
use super::layout::{Layout, WORKGROUP_SIZE};
use crate::gpu::{Buffer, Gpu, to_gpu_error};
use burn_wgpu::wgpu;
use cubecl::Compiler;
use cubecl::prelude::*;
use cubecl::wgpu::WgslCompiler;
use sca::{Result, SampleType};
use std::cell::RefCell;
use std::rc::Rc;
use train::Optimizer;

type ProgramKey = (Layout, Optimizer, SampleType);

/// The programs compiled so far for one device.
#[derive(Default)]
pub struct ProgramCache(RefCell<Vec<(ProgramKey, Rc<Program>)>>);

impl ProgramCache {
    /// Returns the program for `key`, compiling it on a cache miss.
    pub fn get_or_compile(&self, gpu: &Gpu, key: ProgramKey) -> Result<Rc<Program>> {
        let mut programs = self.0.borrow_mut();
        if let Some((_, program)) = programs.iter().find(|(cached_key, _)| *cached_key == key) {
            return Ok(Rc::clone(program));
        }
        let program = Rc::new(Program::new(gpu, key)?);
        programs.push((key, Rc::clone(&program)));
        Ok(program)
    }
}

/// The compute pipelines for one layout, optimizer and sample type.
pub struct Program {
    /// Binding order: `plan`, `sums`, `shard`, `scaling`, `inputs`.
    pub gather_bindings: BindingLayout,
    pub gather: wgpu::ComputePipeline,
    /// Binding order: `plan`, `inputs`, `state`, `records`, `sums`. Both step kernels use it, so it is bound once.
    pub step_bindings: BindingLayout,
    pub update_and_stem: wgpu::ComputePipeline,
    pub head: wgpu::ComputePipeline,
}

impl Program {
    fn new(gpu: &Gpu, (layout, optimizer, sample_type): ProgramKey) -> Result<Self> {
        let (gather_bindings, step_bindings) = (BindingLayout::new(gpu, 4), BindingLayout::new(gpu, 2));
        let gather = gather_bindings.compile_pipeline(gpu, "gather", GATHER_WORKGROUP_SIZE, |builder| {
            let (plan, sums, shard, scaling) =
                (declare_buffer(builder), declare_buffer(builder), declare_buffer(builder), declare_buffer(builder));
            let mut inputs = declare_buffer(builder);
            gather::expand(builder, &plan, &sums, &shard, &scaling, &mut inputs, layout, sample_type);
        })?;
        let declare_step_buffers = |builder: &mut KernelBuilder| {
            (
                declare_buffer::<u32>(builder),
                declare_buffer::<Vec4>(builder),
                declare_buffer::<f32>(builder),
                declare_buffer::<f32>(builder),
                declare_buffer::<Vec4>(builder),
            )
        };
        let update_and_stem = step_bindings.compile_pipeline(gpu, "update_and_stem", WORKGROUP_SIZE, |builder| {
            let (plan, inputs, mut state, mut records, mut sums) = declare_step_buffers(builder);
            update_and_stem::expand(
                builder,
                &plan,
                &inputs,
                &mut state,
                &mut records,
                &mut sums,
                layout,
                optimizer.update_rule(),
            );
        })?;
        let head = step_bindings.compile_pipeline(gpu, "head", WORKGROUP_SIZE, |builder| {
            let (plan, _, mut state, mut records, mut sums) = declare_step_buffers(builder);
            head::expand(builder, &plan, &mut state, &mut records, &mut sums, layout);
        })?;
        Ok(Self { gather_bindings, gather, step_bindings, update_and_stem, head })
    }
}

/// Declares a kernel's next buffer.
fn declare_buffer<T: CubePrimitive>(builder: &mut KernelBuilder) -> NativeExpand<[T]> {
    <[T] as LaunchArg>::expand(&BufferCompilationArg { inplace: None }, builder)
}

const BINDING_COUNT: usize = 5;

/// A kernel's bind group layout.
pub struct BindingLayout(wgpu::BindGroupLayout);

impl BindingLayout {
    /// The first `read_only_count` buffers are bound read-only.
    fn new(gpu: &Gpu, read_only_count: u32) -> Self {
        let create_entry = |binding: u32| wgpu::BindGroupLayoutEntry {
            binding,
            visibility: wgpu::ShaderStages::COMPUTE,
            ty: wgpu::BindingType::Buffer {
                ty: wgpu::BufferBindingType::Storage { read_only: binding < read_only_count },
                has_dynamic_offset: false,
                min_binding_size: wgpu::BufferSize::new(size_of::<[f32; 4]>() as u64),
            },
            count: None,
        };
        let entries: Vec<_> = (0..BINDING_COUNT as u32).map(create_entry).collect();
        Self(gpu.device.create_bind_group_layout(&wgpu::BindGroupLayoutDescriptor { label: None, entries: &entries }))
    }

    /// Binds `buffers` in order.
    pub fn create_bind_group(&self, gpu: &Gpu, buffers: [&Buffer; BINDING_COUNT]) -> wgpu::BindGroup {
        let entries: Vec<_> = (0..)
            .zip(buffers)
            .map(|(binding, buffer)| wgpu::BindGroupEntry { binding, resource: buffer.as_entire_binding() })
            .collect();
        gpu.device.create_bind_group(&wgpu::BindGroupDescriptor { label: None, layout: &self.0, entries: &entries })
    }

    fn compile_pipeline(
        &self,
        gpu: &Gpu,
        name: &str,
        workgroup_size: usize,
        expand_kernel: impl FnOnce(&mut KernelBuilder),
    ) -> Result<wgpu::ComputePipeline> {
        // `Unchecked`, because WebGPU already bounds-checks every access.
        let settings = KernelSettings::new(
            CubeDim::new_1d(workgroup_size as u32).into(),
            ExecutionMode::Unchecked,
            AddressType::U32,
        );
        let mut builder = KernelBuilder::new(settings.kernel_name(name));
        expand_kernel(&mut builder);
        let source = WgslCompiler.compile(builder.build(), &Default::default()).map_err(to_gpu_error)?.to_string();

        let (device, label) = (&gpu.device, Some(name));
        let source = wgpu::ShaderSource::Wgsl(source.into());
        let layout = wgpu::PipelineLayoutDescriptor { label, bind_group_layouts: &[Some(&self.0)], immediate_size: 0 };
        Ok(device.create_compute_pipeline(&wgpu::ComputePipelineDescriptor {
            label,
            layout: Some(&device.create_pipeline_layout(&layout)),
            module: &device.create_shader_module(wgpu::ShaderModuleDescriptor { label, source }),
            entry_point: None,
            compilation_options: Default::default(),
            cache: None,
        }))
    }
}
