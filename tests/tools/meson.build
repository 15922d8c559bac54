test('count', python, args: pytest + files('test_count.py'), suite: 'plain')
test('on one core', python, args: pytest + files('test_on_one_core.py'), suite: 'plain')
