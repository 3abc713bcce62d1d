/** Names each test that failed and then passed, so that one which depends on timing is seen and mended. */
export default class SecondTries {
  onTestRunEnd(modules) {
    for (const module of modules) {
      for (const test of module.children.allTests('passed')) {
        if (!test.diagnostic()?.flaky) continue;
        const cause = (test.result().errors?.[0]?.message ?? '').slice(0, 2000).replaceAll('\n', '\n    ');
        console.log(`Passed only on a second try: ${module.relativeModuleId} > ${test.fullName}: ${cause}`);
      }
    }
  }
}
