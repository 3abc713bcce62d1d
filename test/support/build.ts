import { execFileSync } from 'node:child_process';

/** Many tests run the built program, so every run builds it first. */
export default function build() {
  execFileSync('npm', ['run', '--silent', 'build'], { stdio: 'inherit' });
}
