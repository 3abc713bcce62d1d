import { onCleanup } from '../support/processes.ts';
import { guest } from '../test-host/guest.ts';

/** The matrix's `place` for keepers in the virtual machine. Its workers' pids are those that the guest sees. */
export const inGuest = {
  async makeFolder(files) {
    const folder = (await guest.sh('folder=$(mktemp -d) && chmod 777 "$folder" && echo "$folder"')).trim();
    onCleanup(() => guest.sh(`rm -rf ${folder}`));
    await inGuest.write(folder, files);
    return folder;
  },
  write(folder, files) {
    const writes = Object.entries(files).map(
      ([name, text]) => `printf %s '${text.replaceAll("'", `'\\''`)}' > ${name}`,
    );
    return guest.sh('sh -e', { input: [`cd ${folder}`, ...writes, 'chmod 777 *'].join('\n') });
  },
  async look(folder) {
    const script = String.raw`
      sub ledger { open my $file, '<', "${folder}/ledger"; local $/; <$file> // '' }
      do { $ledger = ledger; @pids = grep { readlink("$_/cwd") eq '${folder}' } glob '/proc/[0-9]*' } until $ledger eq ledger;
      print "@pids\n$ledger";`;
    const [, pids, ledger] = /^(.*?)\n(.*)$/s.exec(await guest.sh('perl', { input: script }));
    return { processes: pids.match(/\d+/g)?.map(Number) ?? [], ledger };
  },
};
