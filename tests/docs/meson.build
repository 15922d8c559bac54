docs_variables = {'TUTTI_TEST_BUILD': meson.project_build_root()}
if nvcc.found()
  docs_variables += {'TUTTI_TEST_NVCC': nvcc.full_path()}
endif
test('docs', python, args: pytest + files('test_docs.py'), env: docs_variables,
     depends: [tutti_command, tutti_bench, libnccl, get_variable('python_package', [])],
     suite: 'plain', timeout: 600)
