/** Background work that never overlaps itself. Requests made while it runs get one more run between them. */
export class Chore {
  #running: Promise<void> | undefined;
  #requested = false;

  constructor(
    private readonly work: () => Promise<void>,
    private readonly onError: (error: unknown) => void,
  ) {}

  request(): void {
    this.#requested = true;
    this.#running ??= this.#drain();
  }

  async idle(): Promise<void> {
    await this.#running;
  }

  async #drain(): Promise<void> {
    while (this.#requested) {
      this.#requested = false;
      await this.work().catch(this.onError);
    }
    this.#running = undefined;
  }
}
