import type { Command } from 'commander';

export function addDemo(parent: Command): void {
  parent
    .command('demo')
    .description('watch a careless agent on a throwaway Postgres, and undo what it did')
    .option('--keep', 'leave it running, to explore')
    .addHelpText('after', '\nExample:\n  deedglass demo --keep')
    .action(async ({ keep = false }: { keep?: boolean }) => {
      const { playDemo } = await import('../demo/play.js');
      await playDemo(keep);
    });
}
